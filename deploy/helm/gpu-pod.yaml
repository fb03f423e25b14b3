# A GPU pod that gets its kernels from the release "cubind" in its own namespace. Its image has
# no compiler. Put your own image and command in, such as `cubind run -- python app.py`.
apiVersion: v1
kind: Pod
metadata:
  name: cubind-example
spec:
  restartPolicy: Never
  initContainers:
    # The command and the client library run on any image as new as Debian 12.
    - name: copy-cubind
      image: cubind:0.1.0
      command: [cp, -R, /opt/cubind/., /cubind]
      volumeMounts:
        - {name: cubind, mountPath: /cubind}
  containers:
    - name: app
      image: nvidia/cuda:13.0.0-base-ubuntu24.04
      workingDir: /tmp
      command: [sh, -ec]
      args:
        - |
          echo 'extern "C" __global__ void fill(int* out) { out[threadIdx.x] = 42; }' >fill.cu
          /opt/cubind/bin/cubind compile fill.cu --arch native --json
      env:
        - name: CUBIND_SERVER
          value: tls://cubind:7420
        - name: CUBIND_SERVER_CA
          value: /etc/cubind/ca.crt
        - name: CUBIND_TOKEN
          valueFrom:
            secretKeyRef: {name: cubind-client, key: token}
      resources:
        limits:
          nvidia.com/gpu: 1
      volumeMounts:
        - {name: cubind, mountPath: /opt/cubind, readOnly: true}
        - {name: client, mountPath: /etc/cubind, readOnly: true}
  volumes:
    - name: cubind
      emptyDir: {}
    - name: client
      secret:
        secretName: cubind-client
