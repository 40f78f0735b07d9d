# Any image with Python 3.11 or later as python3, its venv module, and libstdc++.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY . .
# py-rattler (86 MB) only fetches the tools of `wattnap lab up`, which the chart never runs.
RUN python3 -m venv /opt/wattnap \
    && /opt/wattnap/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && /opt/wattnap/bin/pip uninstall --yes py-rattler pip

FROM ${BASE_IMAGE}
COPY --from=build /opt/wattnap /opt/wattnap
# In the chart, /tmp is the only place that can be written. asyncssh insists on a local user name.
ENV PATH=/opt/wattnap/bin:$PATH HOME=/tmp LOGNAME=wattnap PYTHONUNBUFFERED=1
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
# A base that lacks a shared library fails the build, and not the pod.
RUN python3 -c "import numpy, cel_expr_python.cel, wattnap.manager.controllers"
EXPOSE 8080
ENTRYPOINT ["wattnap"]
CMD ["operator"]
