//go:build unix

package drill

import (
	"os/exec"
	"syscall"
)

// startGroup gives cmd a process group, so that a signal reaches all that it starts and nothing else.
func startGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd.Start()
}

func signalGroup(cmd *exec.Cmd, kill bool) {
	signal := syscall.SIGTERM
	if kill {
		signal = syscall.SIGKILL
	}
	_ = syscall.Kill(-cmd.Process.Pid, signal) // It may have ended.
}
