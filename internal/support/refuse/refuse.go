// Package refuse lets the rules for a set of options be written as a list, of which [cmp.Or] finds the first that is broken.
package refuse

import "errors"

// If returns the message as an error if the rule is broken, and otherwise nil.
func If(broken bool, message string) error {
	if broken {
		return errors.New(message)
	}
	return nil
}
