# A NetworkPolicy cannot match a host name. Restrict this to your stores' addresses and ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-stores}
spec:
  egress:
    - to:
        # Cloud providers serve the node's credentials at link-local addresses.
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
      ports: [{port: 443}, {port: 6379}, {port: 6380}, {port: 9000}]
