package secure

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"pandad/net/auth"
	"pandad/net/auth/authority"
	"pandad/net/auth/credentials"
)

const (
	authorityDir     = "authority"
	authorityKeyFile = "ca.key"
	clientDir        = "client"
	propertiesFile   = "client.properties"
)

// plan is what the user asked for.
type plan struct {
	dir, user string
	days      int
	brokers   [][]string
}

// outcome is what came of it.
type outcome struct {
	founded bool     // the authority is new
	added   []string // the brokers that had no directory
	user    string   // of the clients' login
	expiry  time.Time
}

func (p *plan) path(dir, file string) string { return filepath.Join(p.dir, dir, file) }

// carryOut finds all that is wrong before it writes a file.
func (p *plan) carryOut() (done outcome, err error) {
	if p.days < 1 || p.days > authorityDays {
		return done, fmt.Errorf("--days %d is out of range; use 1 to %d", p.days, authorityDays)
	}
	lock, err := lockDir(p.dir)
	if err != nil {
		return done, fmt.Errorf("%w; pass a --dir that this user may write", err)
	}
	defer lock.Close()
	var files batch
	ca, err := p.loadAuthority()
	if done.founded = err == nil && ca == nil; done.founded {
		if ca, err = authority.New(authority.For(authorityDays * day)); err == nil {
			files.add(p.path(authorityDir, authorityKeyFile), ca.Key)
			files.add(p.path(authorityDir, credentials.CAFile), ca.Cert)
		}
	}
	if err != nil {
		return done, err
	}
	superuser, err := p.superuser()
	if err != nil {
		return done, err
	}
	validity := authority.For(min(time.Duration(p.days)*day, time.Until(ca.Expiry())))
	for _, names := range p.brokers {
		node, err := ca.Node(validity, names...)
		if err != nil {
			return done, err
		}
		if path := p.path(names[0], credentials.SuperuserFile); !exists(path) {
			files.add(path, superuser.line())
			done.added = append(done.added, names[0])
		}
		files.add(p.path(names[0], credentials.CAFile), ca.Cert)
		files.add(p.path(names[0], credentials.KeyFile), node.Key)
		files.add(p.path(names[0], credentials.CertFile), node.Cert)
	}
	client, err := readLogin(p.path(clientDir, credentials.LoginFile))
	if errors.Is(err, fs.ErrNotExist) {
		client = superuser
		files.add(p.path(clientDir, credentials.LoginFile), client.line())
	} else if err != nil {
		return done, err
	}
	files.add(p.path(clientDir, credentials.CAFile), ca.Cert)
	files.add(p.path(clientDir, propertiesFile), clientProperties(client, ca.Cert))
	done.user, done.expiry = client.name, validity.Until
	return done, files.write()
}

// find returns the files of that name in the directories of p.dir.
func (p *plan) find(file string) (paths []string) {
	entries, _ := os.ReadDir(p.dir) // it has just been opened
	for _, entry := range entries {
		if path := p.path(entry.Name(), file); exists(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// loadAuthority returns nil if there has never been one.
func (p *plan) loadAuthority() (*authority.Authority, error) {
	dir := p.path(authorityDir, "")
	cert, certErr := os.ReadFile(p.path(authorityDir, credentials.CAFile))
	key, keyErr := os.ReadFile(p.path(authorityDir, authorityKeyFile))
	if errors.Is(certErr, fs.ErrNotExist) && errors.Is(keyErr, fs.ErrNotExist) {
		if trusting := p.find(credentials.CAFile); len(trusting) > 0 {
			return nil, fmt.Errorf("%s is missing, and %s would not trust a new one; put it back, or pass another --dir", dir, trusting[0])
		}
		return nil, nil
	}
	ca, err := authority.Load(authority.Pair{Cert: cert, Key: key})
	if err := cmp.Or(certErr, keyErr, err); err != nil {
		return nil, fmt.Errorf("%s is not a whole authority (%w); restore it, or pass another --dir", dir, err)
	}
	if time.Until(ca.Expiry()) <= 0 {
		return nil, fmt.Errorf("the authority in %s expired on %s; make a new one with another --dir", dir, ca.Expiry().Format(time.DateOnly))
	}
	return ca, nil
}

// superuser returns the one that the brokers have, or a new one.
func (p *plan) superuser() (login, error) {
	known := p.find(credentials.SuperuserFile)
	if path := p.path(clientDir, credentials.LoginFile); exists(path) {
		known = append(known, path)
	}
	if len(known) > 0 {
		present, err := readLogin(known[0])
		if err == nil && p.user != "" && p.user != present.name {
			err = fmt.Errorf("%s already has the superuser %q; leave out --user, or pass another --dir", known[0], present.name)
		}
		return present, err
	}
	fresh := login{cmp.Or(p.user, defaultUser), rand.Text()}
	if user, err := auth.ParseSuperuser(string(fresh.line())); err != nil || user.Name != fresh.name {
		return fresh, fmt.Errorf("--user %q cannot be a superuser; use a name such as admin, without a colon", p.user)
	}
	return fresh, nil
}

type login struct{ name, password string }

func (l login) line() []byte { return []byte(l.name + ":" + l.password + "\n") }

func readLogin(path string) (l login, err error) {
	line, err := os.ReadFile(path)
	if err != nil {
		return l, err
	}
	if l.name, l.password, err = auth.ParseLogin(string(line)); err != nil {
		return l, fmt.Errorf("%s: %w", path, err)
	}
	return l, nil
}
