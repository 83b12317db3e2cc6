from orchestrator.services.supervisor import resume

resume()
