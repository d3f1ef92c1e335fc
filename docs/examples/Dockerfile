# The image for kuberay-rayjob.yaml. From the project's root:
#   docker build --file docs/examples/Dockerfile --tag YOUR-IMAGE .
# The full image, unlike the slim one, has gcc and g++ for Triton and torch.compile, and wget for
# KubeRay's probes. torch's wheels bring CUDA.
FROM python:3.14
WORKDIR /opt/roulette-bench
# The source alone, so that no store, data or key beside it ends up in the image.
COPY pyproject.toml constraints.txt README.md ./
COPY roulette_core roulette_core
COPY benchmarks benchmarks
COPY analysis analysis
COPY ray_jobs ray_jobs
RUN pip install --no-cache-dir --constraint constraints.txt .
WORKDIR /study
# Add your own suite and plug-ins here: COPY my-study .
