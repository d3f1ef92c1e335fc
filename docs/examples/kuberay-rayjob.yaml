# A study as a KubeRay job (KubeRay 1.6 or later). Replace each FILL-IN first; see ../cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: roulette-bench
spec:
  entrypoint: roulette run optiroulette --store s3://FILL-IN/results --data-dir s3://FILL-IN/data
  shutdownAfterJobFinishes: true
  # A retry resumes the study from the store.
  backoffLimit: 2
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    # Version 2 says outright whether a worker group can hold a trial.
    autoscalerOptions: {version: v2}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          serviceAccountName: FILL-IN
          containers:
            - name: head
              # Built from the Dockerfile beside this file, which has Python 3.14.
              image: &image FILL-IN/roulette-bench
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 10
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: FILL-IN
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "3", memory: 14Gi, nvidia.com/gpu: "1"}
