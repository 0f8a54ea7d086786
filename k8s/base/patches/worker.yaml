# A worker serves metrics only after startup, which in a new pod may include compiling the encoder.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: main
          ports: [{name: metrics, containerPort: 9100}]
          startupProbe: {httpGet: {path: /metrics, port: metrics}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /metrics, port: metrics}, timeoutSeconds: 10, failureThreshold: 6}
