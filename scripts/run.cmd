@echo off
rem Sets everything up and starts `voiceagent talk` with the given options. Any other command works too.
setlocal

rem A name on PATH may be only a stub for the Microsoft Store. The import needs 3.7, as launch.py does.
set "launch_python="
for %%p in (python3 python py) do (
  call %%p -S -c "import contextvars" >nul 2>&1
  if not errorlevel 1 set "launch_python=%%p"
)
if not defined launch_python (
  echo error: voiceagent needs Python 3.14, and none on PATH will do. 1>&2
  exit /b 1
)

%launch_python% "%~dp0launch.py" run %*
exit /b %errorlevel%
