package auth

import (
	"crypto/rand"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"pandad/cluster/access"
)

// The superuser's credentials, and the stand-ins for unknown users, look like those that clients make by default.
const (
	iterations = 4096
	saltBytes  = 24
)

const byteOrderMark = "\uFEFF"

// ParseLogin splits NAME:PASSWORD as an editor saves it. No error repeats any of line.
func ParseLogin(line string) (name, password string, err error) {
	line = strings.TrimLeft(strings.TrimPrefix(line, byteOrderMark), "\r\n")
	line, rest, _ := strings.Cut(line, "\n")
	line = strings.TrimSuffix(line, "\r")
	name, password, _ = strings.Cut(line, ":")
	switch {
	case !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl):
		return "", "", errors.New("the login has control characters or is not UTF-8: write NAME:PASSWORD as plain text")
	case strings.TrimSpace(rest) != "":
		return "", "", errors.New("the login has several lines: write one, NAME:PASSWORD")
	case name == "" || password == "":
		return "", "", errors.New("the login lacks a name or a password: write NAME:PASSWORD")
	case name != strings.TrimSpace(name):
		return "", "", errors.New("the login has spaces around its name: write NAME:PASSWORD without them")
	}
	return name, password, nil
}

// ParseSuperuser makes a user with both SCRAM mechanisms, and fresh salts, from NAME:PASSWORD.
func ParseSuperuser(line string) (*access.User, error) {
	name, password, err := ParseLogin(line)
	if err != nil {
		return nil, err
	}
	if "User:"+name == access.Anonymous {
		return nil, errors.New(name + " is the name of callers who have not logged in: choose another")
	}
	user := &access.User{Name: strings.Clone(name)} // or it would keep the password in memory
	for _, m := range []access.Mechanism{access.SHA256, access.SHA512} {
		salt := make([]byte, saltBytes)
		rand.Read(salt)
		if user.Credentials[m], err = derive(m, password, salt, iterations); err != nil {
			return nil, err
		}
	}
	return user, nil
}
