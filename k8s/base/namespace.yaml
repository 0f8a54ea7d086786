apiVersion: v1
kind: Namespace
metadata:
  name: sketchseek
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # `enforce` rejects only pods. `warn` also reports, at apply time, a Deployment whose pods would be rejected.
    pod-security.kubernetes.io/warn: restricted
