# Starts the robot whenever this user logs on. A task, since a Windows service has no desktop to work on.
# Its url and token are in robot.toml in the robot's home.
param(
    [string]$Program = (Get-Command orchestrator-robot -ErrorAction Stop).Source,
    [string]$RobotHome = "$env:LOCALAPPDATA\robot-orchestrator-robot"
)

$user = "$env:USERDOMAIN\$env:USERNAME"
$action = New-ScheduledTaskAction -Execute $Program -Argument "--home `"$RobotHome`""
$trigger = New-ScheduledTaskTrigger -AtLogOn -User $user
# Also each minute, which brings back a robot that has ended and is ignored while one runs.
$again = New-ScheduledTaskTrigger -Once -At (Get-Date) -RepetitionInterval (New-TimeSpan -Minutes 1)
$principal = New-ScheduledTaskPrincipal -UserId $user -LogonType Interactive
# By default Windows ends a task after three days.
$settings = New-ScheduledTaskSettingsSet -ExecutionTimeLimit ([TimeSpan]::Zero) -MultipleInstances IgnoreNew `
    -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries
Register-ScheduledTask -TaskName "Robot Orchestrator robot" -Action $action -Trigger $trigger, $again `
    -Principal $principal -Settings $settings -Force
