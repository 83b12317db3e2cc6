"""A stand-in for the OpenOrchestrator package, on our SDK. It goes first on the path of a job of that style."""
