"""The compatibility package, which offers OpenOrchestrator's API on top of our SDK.

The robot puts it first on the PYTHONPATH of a process that has `style: openorchestrator`.
All public names are OpenOrchestrator's, so none of them may be renamed.
"""
