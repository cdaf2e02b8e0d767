"""Makes a one-off Kubernetes Job of a copy of the worker's pod, to judge an image that the worker does not have.

It only reads from the cluster. Whoever applies the Job needs the right to create one, which a trigger never has.
"""
