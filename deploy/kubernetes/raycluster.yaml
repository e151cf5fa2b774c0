# KubeRay adds the probes, and keeps the token in a Secret named after the cluster.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: recbandit
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 120
    resources:
      requests: {cpu: 100m, memory: 512Mi}
      limits: {cpu: 500m, memory: 512Mi}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0" # The head runs a sweep's driver, and no trials.
    template:
      metadata:
        labels: {app: ray}
      spec:
        enableServiceLinks: false
        securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
        containers:
          - name: ray-head
            image: recbandit
            env: &env
              - {name: RECBANDIT_HOME, value: /results}
              - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
              # As in the image, so that these hold for one of your own too.
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              - {name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:9"}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
            securityContext: &unprivileged
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            volumeMounts: &mounts
              - {name: data, mountPath: /data}
              - {name: results, mountPath: /results}
        volumes: &volumes
          - name: data
            persistentVolumeClaim: {claimName: data}
          - name: results
            persistentVolumeClaim: {claimName: results}
  workerGroupSpecs:
    - groupName: workers
      replicas: 1
      minReplicas: 1
      maxReplicas: 10
      rayStartParams: {}
      template:
        metadata:
          labels: {app: ray}
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *user
          containers:
            - name: ray-worker
              image: recbandit
              env: *env
              resources:
                requests: {cpu: "4", memory: 8Gi}
                limits: {cpu: "4", memory: 8Gi}
              securityContext: *unprivileged
              volumeMounts: *mounts
          volumes: *volumes
