# listLength is the target number of queued models per replica. A new pod takes about 30 seconds to start, so a
# backlog that would be cleared by then must not trigger scaling.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: render}
spec:
  scaleTargetRef: {name: render}
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: redis
      metadata:
        address: redis.sketchseek.svc:6379
        passwordFromEnv: REDIS_PASSWORD
        listName: render
        listLength: "200"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: features}
spec:
  scaleTargetRef: {name: features}
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: redis
      metadata:
        address: redis.sketchseek.svc:6379
        passwordFromEnv: REDIS_PASSWORD
        listName: features
        listLength: "200"
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: redis-from-keda}
spec:
  podSelector: {matchLabels: {app: redis}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: keda}}
      ports: [{port: 6379}]
