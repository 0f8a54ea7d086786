# The addresses and credentials of the bucket and Redis.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: main
          env:
            - {name: SKETCHSEEK_BUCKET, value: "http://store:9000/sketchseek"}
            - name: AWS_ACCESS_KEY_ID
              valueFrom: {secretKeyRef: {name: secrets, key: AWS_ACCESS_KEY_ID}}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: secrets, key: AWS_SECRET_ACCESS_KEY}}
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: secrets, key: REDIS_PASSWORD}}
            - {name: SKETCHSEEK_REDIS, value: "redis://:$(REDIS_PASSWORD)@redis:6379"}
