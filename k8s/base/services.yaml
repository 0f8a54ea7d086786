# Per-service settings. patches/ adds the shared ones. A service uses as many cores as its CPU limit.
# Scalable Deployments omit `replicas`, so that reapplying does not undo `kubectl scale` or an autoscaler.
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway}
spec:
  selector: {matchLabels: {app: gateway}}
  template:
    metadata: {labels: {app: gateway}}
    spec:
      containers:
        - name: main
          image: sketchseek
          args: [sketchseek, worker, gateway, --host, 0.0.0.0, --port, "8765"]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: 2, memory: 4Gi}
          ports: [{name: http, containerPort: 8765}]
          env:
            - name: SKETCHSEEK_READ_TOKEN
              valueFrom: {secretKeyRef: {name: secrets, key: SKETCHSEEK_READ_TOKEN}}
            - name: SKETCHSEEK_WRITE_TOKEN
              valueFrom: {secretKeyRef: {name: secrets, key: SKETCHSEEK_WRITE_TOKEN}}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          # /readyz would remove every replica while a store is down, and clients would not get the 503 with the cause.
          readinessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata: {name: gateway}
spec:
  selector: {app: gateway}
  ports: [{name: http, port: 8765}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: render}
spec:
  selector: {matchLabels: {app: render}}
  template:
    metadata: {labels: {app: render}}
    spec:
      # Rendering one model may take up to ten minutes.
      terminationGracePeriodSeconds: 660
      containers:
        - name: main
          image: sketchseek
          args: [sketchseek, worker, render, --host, 0.0.0.0, --port, "9100"]
          resources:
            requests: {cpu: 1, memory: 1Gi}
            limits: {cpu: 2, memory: 4Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: features}
spec:
  selector: {matchLabels: {app: features}}
  template:
    metadata: {labels: {app: features}}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: main
          image: sketchseek
          args: [sketchseek, worker, features, --host, 0.0.0.0, --port, "9100"]
          resources:
            requests: {cpu: 2, memory: 2Gi}
            limits: {cpu: 2, memory: 4Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ranking}
spec:
  # Two versions running concurrently would each treat the other's segments as outdated, and rebuild them.
  strategy: {type: Recreate}
  selector: {matchLabels: {app: ranking}}
  template:
    metadata: {labels: {app: ranking}}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: main
          image: sketchseek
          args: [sketchseek, worker, ranking, --host, 0.0.0.0, --port, "9100"]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: 2, memory: 4Gi}
          env:
            - {name: SKETCHSEEK_DASK, value: "tls://dask-scheduler:8786"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: semantic}
spec:
  selector: {matchLabels: {app: semantic}}
  template:
    metadata: {labels: {app: semantic}}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: main
          image: sketchseek
          args: [sketchseek, worker, semantic, --host, 0.0.0.0, --port, "9100"]
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {cpu: 2, memory: 4Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: query}
spec:
  selector: {matchLabels: {app: query}}
  template:
    metadata: {labels: {app: query}}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: main
          image: sketchseek
          args: [sketchseek, worker, query, --host, 0.0.0.0, --port, "9100"]
          resources:
            requests: {cpu: 1, memory: 2Gi}
            limits: {cpu: 2, memory: 4Gi}
---
# There must be exactly one Dask scheduler.
apiVersion: apps/v1
kind: Deployment
metadata: {name: dask-scheduler}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app: dask-scheduler}}
  template:
    metadata: {labels: {app: dask-scheduler}}
    spec:
      containers:
        - name: main
          image: sketchseek
          args: [sketchseek, worker, dask-scheduler, --host, 0.0.0.0, --port, "8786"]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: 1, memory: 1Gi}
          ports: [{name: dask, containerPort: 8786}]
---
apiVersion: v1
kind: Service
metadata: {name: dask-scheduler}
spec:
  selector: {app: dask-scheduler}
  ports: [{name: dask, port: 8786}]
---
# A Dask worker advertises the address from which it reaches the scheduler, which is its pod IP.
apiVersion: apps/v1
kind: Deployment
metadata: {name: dask-worker}
spec:
  selector: {matchLabels: {app: dask-worker}}
  template:
    metadata: {labels: {app: dask-worker}}
    spec:
      containers:
        - name: main
          image: sketchseek
          args: [sketchseek, worker, dask-worker, --host, 0.0.0.0, --port, "8788"]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: 2, memory: 4Gi}
          ports: [{name: dask, containerPort: 8788}]
          env:
            - {name: SKETCHSEEK_DASK, value: "tls://dask-scheduler:8786"}
