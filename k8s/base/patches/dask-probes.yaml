# Dask's HTTP routes are disabled, so the probes use TCP. Dask logs a failed TLS handshake for each probe.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: main
          startupProbe: {tcpSocket: {port: dask}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {tcpSocket: {port: dask}, periodSeconds: 60, timeoutSeconds: 5}
