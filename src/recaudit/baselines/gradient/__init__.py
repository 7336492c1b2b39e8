"""The baselines that train by gradient descent. They need PyTorch.

Gradients are written out, so that steps fuse and share buffers; the tests hold them to autograd.
"""
