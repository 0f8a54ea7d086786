# Redis needs no persistence.
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      containers:
        - name: main
          image: redis
          # The password is passed on standard input, because `ps` shows arguments to all users.
          args:
            - sh
            - -c
            - |
              exec redis-server - --bind 0.0.0.0 --port 6379 --save "" <<END
              requirepass "$REDISCLI_AUTH"
              END
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          ports: [{name: redis, containerPort: 6379}]
          env:
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: secrets, key: REDIS_PASSWORD}}
          livenessProbe: {tcpSocket: {port: redis}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe:
            exec: {command: [redis-cli, -e, -h, 127.0.0.1, -p, "6379", ping]}
            periodSeconds: 5
            timeoutSeconds: 5
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {app: redis}
  ports: [{name: redis, port: 6379}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: store}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: store}}
      containers:
        - name: main
          image: store
          args: [server, /data, --address, "0.0.0.0:9000"]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          ports: [{name: s3, containerPort: 9000}]
          env:
            - name: MINIO_ROOT_USER
              valueFrom: {secretKeyRef: {name: secrets, key: AWS_ACCESS_KEY_ID}}
            - name: MINIO_ROOT_PASSWORD
              valueFrom: {secretKeyRef: {name: secrets, key: AWS_SECRET_ACCESS_KEY}}
            - {name: MINIO_BROWSER, value: "off"}
            - {name: MINIO_UPDATE, value: "off"}
          volumeMounts:
            - {name: data, mountPath: /data}
          startupProbe: {httpGet: {path: /minio/health/live, port: s3}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /minio/health/live, port: s3}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /minio/health/ready, port: s3}, periodSeconds: 5, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata: {name: store}
spec:
  selector: {app: store}
  ports: [{name: s3, port: 9000}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: store}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 50Gi}}
