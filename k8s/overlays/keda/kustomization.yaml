# Scales render and features on the lengths of their queues. KEDA must be installed, in the namespace keda.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sketchseek

resources:
  - ../../base
  - scaling.yaml
