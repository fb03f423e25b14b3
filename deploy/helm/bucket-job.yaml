# Eight GPU pods that share their kernels through a bucket, with no cubind server. Put in your own
# bucket, role, image and command. The image needs cubind's wheel. First make the Secret:
#
#   kubectl create secret generic cubind-signing --from-literal=secret="$(openssl rand -hex 32)"
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cubind-kernels
  annotations:
    # On EKS. For a store with keys, give the container AWS's variables from a Secret instead.
    eks.amazonaws.com/role-arn: arn:aws:iam::ACCOUNT:role/ROLE
---
apiVersion: batch/v1
kind: Job
metadata:
  name: cubind-example
spec:
  parallelism: 8
  completions: 8
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: cubind-kernels
      containers:
        - name: app
          image: YOUR_IMAGE
          command: [cubind, run, --summary, --, python, app.py]
          env:
            - {name: CUBIND_SHARED_CACHE, value: "s3://YOUR_BUCKET/cubind"}
            - {name: CUBIND_SHARED_CACHE_SECRET_FILE, value: /etc/cubind/secret}
          resources:
            limits:
              nvidia.com/gpu: 1
          volumeMounts:
            - {name: signing, mountPath: /etc/cubind, readOnly: true}
      volumes:
        - name: signing
          secret:
            secretName: cubind-signing
