//go:build !unix

package drill

import (
	"errors"
	"os/exec"
)

func startGroup(*exec.Cmd) error {
	return errors.New("a drill needs the signals and limits of Unix; on Windows, run it in WSL")
}

func signalGroup(*exec.Cmd, bool) {}
