# The variables in outside.env replace those that point to the base's Redis and object store.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: main
          envFrom:
            - secretRef: {name: outside}
          env:
            - {name: SKETCHSEEK_BUCKET, $patch: delete}
            - {name: AWS_ACCESS_KEY_ID, $patch: delete}
            - {name: AWS_SECRET_ACCESS_KEY, $patch: delete}
            - {name: REDIS_PASSWORD, $patch: delete}
            - {name: SKETCHSEEK_REDIS, $patch: delete}
