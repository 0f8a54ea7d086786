# Deny all ingress and egress that no other policy allows.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dns}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [gateway, render, features, ranking, semantic, query, dask-worker]}]
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
# The gateway accepts connections from any source, and requires a token.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gateway}
spec:
  podSelector: {matchLabels: {app: gateway}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8765}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: metrics}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [render, features, ranking, semantic, query]}]
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
      ports: [{port: 9100}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-stores}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [gateway, render, features, ranking, semantic, query]}]
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchLabels: {app: redis}}
      ports: [{port: 6379}]
    - to:
        - podSelector: {matchLabels: {app: store}}
      ports: [{port: 9000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: redis}
spec:
  podSelector: {matchLabels: {app: redis}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [gateway, render, features, ranking, semantic, query]}]
      ports: [{port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: store}
spec:
  podSelector: {matchLabels: {app: store}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [gateway, render, features, ranking, semantic, query]}]
      ports: [{port: 9000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-dask-scheduler}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [ranking, dask-worker]}]
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchLabels: {app: dask-scheduler}}
      ports: [{port: 8786}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dask-scheduler}
spec:
  podSelector: {matchLabels: {app: dask-scheduler}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [ranking, dask-worker]}]
      ports: [{port: 8786}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-dask-workers}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [dask-scheduler, dask-worker]}]
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchLabels: {app: dask-worker}}
      ports: [{port: 8788}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dask-workers}
spec:
  podSelector: {matchLabels: {app: dask-worker}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [dask-scheduler, dask-worker]}]
      ports: [{port: 8788}]
