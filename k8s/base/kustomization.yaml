apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sketchseek

resources:
  - namespace.yaml
  - services.yaml
  - stores.yaml
  - policies.yaml

images:
  # Set newName to the registry that you pushed the image to.
  - {name: sketchseek, newName: sketchseek, newTag: 0.1.0}
  - {name: redis, newTag: 8-alpine}
  # Silo is a fork of MinIO, whose official image is no longer published. A replacement must accept MinIO's
  # arguments.
  - {name: store, newName: pgsty/silo, newTag: RELEASE.2026-11-12T00-00-00Z}

secretGenerator:
  # `sketchseek cluster secrets` prints this file. Each pod receives only the keys that it needs.
  - name: secrets
    envs: [secrets.env]

patches:
  - path: patches/security.yaml
    target: {kind: Deployment}
  - path: patches/cache.yaml
    target: {kind: Deployment, name: gateway|render|features|ranking|semantic|query|dask-scheduler|dask-worker}
  - path: patches/stores.yaml
    target: {kind: Deployment, name: gateway|render|features|ranking|semantic|query}
  - path: patches/worker.yaml
    target: {kind: Deployment, name: render|features|ranking|semantic|query}
  - path: patches/dask.yaml
    target: {kind: Deployment, name: ranking|dask-scheduler|dask-worker}
  - path: patches/dask-probes.yaml
    target: {kind: Deployment, name: dask-scheduler|dask-worker}
