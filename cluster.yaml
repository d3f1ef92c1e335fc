# An AWS cluster for `ray up cluster.yaml`, run from this folder. Replace each FILL-IN first;
# docs/cluster.md says what goes there. This file holds no secret, and needs none.
cluster_name: roulette-bench
auth_mode: token
max_workers: 10
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  # Spot instances cannot be stopped and kept.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # Offering no CPUs keeps trials off the head.
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.xlarge
      ImageId: &image ami-FILL-IN
      # Without a group of ours, Ray makes one that opens SSH to the world.
      SecurityGroupIds: &groups [sg-FILL-IN]
      IamInstanceProfile: {Name: FILL-IN-head-profile}
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  gpu-worker:
    min_workers: 0
    max_workers: 10
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g6.xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      SecurityGroupIds: *groups
      # Workers write to the bucket themselves, and Ray gives them no profile.
      IamInstanceProfile: {Name: FILL-IN-worker-profile}
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk

# The source alone, so that no store, data or key beside it is uploaded.
file_mounts:
  ~/roulette-bench/pyproject.toml: pyproject.toml
  ~/roulette-bench/constraints.txt: constraints.txt
  ~/roulette-bench/README.md: README.md
  ~/roulette-bench/roulette_core: roulette_core
  ~/roulette-bench/benchmarks: benchmarks
  ~/roulette-bench/analysis: analysis
  ~/roulette-bench/ray_jobs: ray_jobs
rsync_exclude: ["**/__pycache__"]

# Every list of commands is given: one left out would inherit Ray's nightly build or its dashboard
# on all interfaces.
initialization_commands: []
setup_commands:
  - sudo apt-get -o DPkg::Lock::Timeout=600 update -qq
  # Triton compiles C on the node, also without `compile`. uv's Python brings its own headers.
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq python3-venv gcc g++
  # The image's Python only installs uv.
  - /usr/bin/python3 -m venv ~/uv && ~/uv/bin/pip install --constraint ~/roulette-bench/constraints.txt uv
  - ~/uv/bin/uv venv --managed-python --python 3.14 --allow-existing ~/bench-env
  - >-
    ~/uv/bin/uv pip install --python ~/bench-env/bin/python --compile-bytecode
    --constraint ~/roulette-bench/constraints.txt --reinstall-package roulette-bench ~/roulette-bench
  - grep -q bench-env ~/.bashrc || echo 'export PATH="$HOME/bench-env/bin:$PATH"' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    mkdir -p ~/mlflow && cd ~/mlflow &&
    (MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
    setsid flock --nonblock server.lock
    mlflow server --host 127.0.0.1 --port 5000 --workers 1
    --backend-store-uri sqlite:///mlflow.db >> server.log 2>&1 < /dev/null &)
  - >-
    ulimit -n 65536;
    MLFLOW_TRACKING_URI=http://127.0.0.1:5000 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
