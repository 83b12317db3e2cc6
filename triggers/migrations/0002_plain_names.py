from django.db import migrations, models

from orchestrator.db.renaming import DEPENDENCIES, keep_references


class Migration(migrations.Migration):
    dependencies = [("triggers", "0001_initial"), *DEPENDENCIES]

    operations = [
        migrations.RenameModel("Poll", "PollState"),
        migrations.RenameModel("Rest", "Pause"),
        migrations.AlterField(
            "pause", "trigger", models.ForeignKey("triggers.trigger", models.CASCADE, related_name="pauses")
        ),
        # The operations app takes this table over.
        migrations.AlterModelTable("Imported", "operations_imported"),
        migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel("Imported")]),
        keep_references("triggers.poll", "triggers.pollstate"),
        keep_references("triggers.rest", "triggers.pause"),
    ]
