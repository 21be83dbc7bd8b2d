package catalog

import "fmt"

// Code is an error code of Confluent's REST API. Its first three digits are the HTTP status.
type Code int

// The codes.
const (
	Incompatible          Code = 409
	SubjectNotFound       Code = 40401
	VersionNotFound       Code = 40402
	SchemaNotFound        Code = 40403
	SubjectSoftDeleted    Code = 40404
	SubjectNotSoftDeleted Code = 40405
	VersionSoftDeleted    Code = 40406
	VersionNotSoftDeleted Code = 40407
	NoSubjectConfig       Code = 40408
	NoSubjectMode         Code = 40409
	InvalidSchema         Code = 42201
	InvalidVersion        Code = 42202
	InvalidLevel          Code = 42203
	InvalidMode           Code = 42204
	NotPermitted          Code = 42205
	Referenced            Code = 42206
	InvalidSubject        Code = 42208
	TooLarge              Code = 42209
	InvalidRuleSet        Code = 42210
	StoreFailed           Code = 50001
	TimedOut              Code = 50002
	NoLeader              Code = 50004
)

// Error is a refusal, in the form in which the REST API sends it.
type Error struct {
	Code    Code   `json:"error_code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error with this code.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{c, fmt.Sprintf(format, args...)}
}

func noSubject(subject string) error {
	return SubjectNotFound.Errorf("Subject '%s' not found.", subject)
}

func noLeader(err error) error {
	return NoLeader.Errorf("this broker cannot catch up with the leader of the topic %s: %v; try again", Topic, err)
}

func timedOut() error {
	return TimedOut.Errorf("the registry ran out of time, and changed nothing; try again")
}
