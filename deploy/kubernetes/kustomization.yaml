apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: recbandit
resources:
  - namespace.yaml
  - storage.yaml
  - volume-owner.yaml
  - postgres.yaml
  - mlflow.yaml
  - raycluster.yaml
  - network-policy.yaml
images:
  - name: recbandit # Add newName, with your registry's name for the image.
    newTag: 0.1.0
