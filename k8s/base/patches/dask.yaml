# This secret permits running arbitrary code on Dask's scheduler and workers.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: main
          env:
            - name: SKETCHSEEK_DASK_TLS
              valueFrom: {secretKeyRef: {name: secrets, key: SKETCHSEEK_DASK_TLS}}
