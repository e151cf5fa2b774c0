# Many ReadWriteMany drivers skip fsGroup, and leave a new volume to root. This gives the shared
# volumes to the pods' user. No pod waits for it, so leave it out where root may not run.
apiVersion: batch/v1
kind: Job
metadata:
  name: volume-owner
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app: volume-owner}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: chown
          image: recbandit
          command: [chown, "1000:1000", /data, /results]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {cpu: 100m, memory: 64Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: results, mountPath: /results}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data}
        - name: results
          persistentVolumeClaim: {claimName: results}
