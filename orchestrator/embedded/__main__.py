from orchestrator.embedded.supervisor import resume

resume()
