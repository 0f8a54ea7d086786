# Caches the compiled encoder, numba's compiled code, and local copies of the index. The weights are in the image.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      volumes:
        - {name: cache, emptyDir: {}}
      containers:
        - name: main
          volumeMounts:
            - {name: cache, mountPath: /cache}
