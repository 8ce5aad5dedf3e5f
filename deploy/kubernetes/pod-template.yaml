# What each try's pod starts from. orch adds the name, the arguments and `restartPolicy: Never`.
apiVersion: v1
kind: Pod
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
  containers:
    - name: base
      image: registry.example.com/orch-with-dags:1
      envFrom:
        - secretRef: {name: orch}
      resources:
        requests: {cpu: 250m, memory: 256Mi}
        limits: {memory: 1Gi}
