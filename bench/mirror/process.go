package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// A process is a program that is started many times, with one log.
type process struct {
	command []string
	log     string

	cmd   *exec.Cmd
	ended chan struct{}
}

func (p *process) start(ctx context.Context) error {
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, p.command[0], p.command[1:]...)
	cmd.Stdout = log
	cmd.Stderr = log
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // Its state is read where it matters.
		close(ended)
	}()
	p.cmd = cmd
	p.ended = ended
	return nil
}

// checkRunning reports a process that has ended by itself.
func (p *process) checkRunning() error {
	select {
	case <-p.ended:
		return p.failure()
	default:
		return nil
	}
}

func (p *process) failure() error {
	text, _ := os.ReadFile(p.log) // Without it, the state is still worth reporting.
	return fmt.Errorf("%s ended with %s:\n%s", p.command[0], p.cmd.ProcessState, text[max(0, len(text)-1500):])
}

// wait expects the process to end by itself, and well.
func (p *process) wait() error {
	<-p.ended
	if !p.cmd.ProcessState.Success() {
		return p.failure()
	}
	return nil
}

func (p *process) stop(signal os.Signal) {
	if p.cmd != nil {
		_ = p.cmd.Process.Signal(signal) // It fails only if the process has ended.
		<-p.ended
	}
}

func (p *process) restart(ctx context.Context, signal os.Signal) error {
	if err := p.checkRunning(); err != nil {
		return err
	}
	p.stop(signal)
	return p.start(ctx)
}
