# Registers a scheduled task that starts the robot whenever this user logs on.
# A Windows service is not used, because it has no desktop for the scripts to work on.
# The robot reads the server's url and its token from robot.toml in its home directory.
param(
    [string]$Program = (Get-Command orchestrator-robot -ErrorAction Stop).Source,
    [string]$RobotHome = "$env:LOCALAPPDATA\robot-orchestrator-robot"
)

$user = "$env:USERDOMAIN\$env:USERNAME"
$action = New-ScheduledTaskAction -Execute $Program -Argument "--home `"$RobotHome`""
$atLogOn = New-ScheduledTaskTrigger -AtLogOn -User $user
# This trigger restarts a robot that has ended. Windows ignores it while the robot is running.
$everyMinute = New-ScheduledTaskTrigger -Once -At (Get-Date) -RepetitionInterval (New-TimeSpan -Minutes 1)
$principal = New-ScheduledTaskPrincipal -UserId $user -LogonType Interactive
# Switch off the time limit, because by default Windows ends a task after three days.
$settings = New-ScheduledTaskSettingsSet -ExecutionTimeLimit ([TimeSpan]::Zero) -MultipleInstances IgnoreNew `
    -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries
Register-ScheduledTask -TaskName "Robot Orchestrator robot" -Action $action -Trigger $atLogOn, $everyMinute `
    -Principal $principal -Settings $settings -Force
