from django.db import migrations


class Migration(migrations.Migration):
    """operations.0003_incidents runs before this, and moves the details to incidents and deliveries."""

    dependencies = [("orchestrator", "0004_incidents")]

    operations = [migrations.RemoveField(model_name="alert", name="detail")]
