from django.db import migrations

from orchestrator.db.renaming import DEPENDENCIES, keep_references


class Migration(migrations.Migration):
    dependencies = [("orchestrator", "0001_initial"), *DEPENDENCIES]

    operations = [
        migrations.RenameModel("Pulse", "ServiceHeartbeat"),
        migrations.RenameField("serviceheartbeat", "part", "service"),
        migrations.RenameField("delivery", "is_all_clear", "is_resolution"),
        keep_references("orchestrator.pulse", "orchestrator.serviceheartbeat"),
    ]
