from django.db import migrations

from orchestrator.db.renaming import DEPENDENCIES, keep_references


class Migration(migrations.Migration):
    dependencies = [("robots", "0001_initial"), *DEPENDENCIES]

    operations = [
        migrations.RenameField("job", "launch", "process_spec"),
        migrations.RenameField("job", "lane", "placement_key"),
        migrations.RenameField("job", "keeps_hours", "follows_hours"),
        migrations.RenameModel("Hold", "MaintenancePeriod"),
        migrations.RenameField("maintenanceperiod", "is_released", "is_ended_early"),
        keep_references("robots.hold", "robots.maintenanceperiod"),
    ]
