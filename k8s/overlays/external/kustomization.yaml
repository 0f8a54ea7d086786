# Uses an external S3 bucket and Redis server. Requires the base's secrets.env, and outside.env in this directory:
#
#   SKETCHSEEK_BUCKET=https://HOST/BUCKET
#   AWS_ACCESS_KEY_ID=...
#   AWS_SECRET_ACCESS_KEY=...
#   AWS_REGION=us-east-1
#   SKETCHSEEK_REDIS=redis://:PASSWORD@HOST:6379
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sketchseek

resources:
  - ../../base

secretGenerator:
  - name: outside
    envs: [outside.env]

patches:
  - path: stores.yaml
    target: {kind: Deployment, name: gateway|render|features|ranking|semantic|query}
  - path: egress.yaml
  # Deletes the objects of every kind that have one of these names.
  - patch: '{$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}'
    target: {name: redis|store}
