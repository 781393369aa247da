# Stands in for Windows' Get-CimInstance, which Wine cannot run, with three documented properties of Win32_Process.
function Get-CimInstance([ValidateSet('Win32_Process')] $ClassName) {
  $parentOf = [Microsoft.PowerShell.ProcessCodeMethods].GetMethod('GetParentPid', [Reflection.BindingFlags]'NonPublic, Static')
  foreach ($process in [Diagnostics.Process]::GetProcesses()) {
    try {
      [pscustomobject]@{
        ProcessId       = [uint32]$process.Id
        ParentProcessId = [uint32]$parentOf.Invoke($null, @($process.psobject.BaseObject))
        CreationDate    = $process.StartTime
      }
    } catch {
      # It has ended meanwhile.
    }
  }
}
