package service

import (
	"context"
	"errors"
	"path/filepath"

	"skerry/pkg/datadir"
)

// Stop stops the service and then its pods, if the host has the service.
func Stop(ctx context.Context) error {
	m, runs := findManager()
	if !runs {
		return nil
	}
	if err := m.stop(ctx, mainService); err != nil {
		return err
	}
	return m.stop(ctx, podsService)
}

// RemoveService removes the definitions of a service that has been stopped.
func RemoveService(ctx context.Context) error {
	m, runs := findManager()
	if m == nil {
		return nil
	}
	var errs []error
	if m.isEnabled(ctx) {
		errs = append(errs, m.setEnabled(ctx, false))
	}
	for _, service := range []string{mainService, podsService} {
		_, path, _ := m.definition(service)
		errs = append(errs, datadir.Remove(path))
	}
	if runs {
		errs = append(errs, m.reload(ctx))
	}
	return errors.Join(append(errs, datadir.Remove(startedFile), datadir.Remove(openRCLog))...)
}

// IsPackaged reports whether the program is the package manager's to remove.
func (i Installation) IsPackaged() bool { return filepath.Dir(i.Binary) == packageDir }

// RemoveAccount removes the account, if an installation made it.
func (i Installation) RemoveAccount(ctx context.Context) error {
	if !i.MadeUser || !hasAccount() {
		return nil
	}
	return removeAccount(ctx)
}

// RemoveProgram removes the binary, its links and its scripts.
func (i Installation) RemoveProgram() error {
	if i.Binary == "" || i.IsPackaged() {
		return nil
	}
	return program(i.Binary).remove()
}
