package catalog

import (
	"cmp"
	"context"
	"slices"
)

// Level says which earlier versions a new one must agree with, and in which direction.
type Level string

const (
	defaultLevel Level = "BACKWARD"
	noLevel      Level = "NONE"
)

var levels = []Level{noLevel, defaultLevel, "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE"}

// Config is that of a subject, or of the registry. What is zero is not set.
type Config struct {
	Normalize *bool `json:"normalize,omitzero"`
	Level     Level `json:"compatibilityLevel,omitzero"`
}

func (c *Config) check() error {
	if c.Level != "" && !slices.Contains(levels, c.Level) {
		return InvalidLevel.Errorf("the compatibility level %.50q is not one of %v", c.Level, levels)
	}
	return nil
}

// over fills in what is not set from base, which may be nil too.
func (c *Config) over(base *Config) *Config {
	if c == nil || base == nil {
		return cmp.Or(c, base)
	}
	return &Config{cmp.Or(c.Normalize, base.Normalize), cmp.Or(c.Level, base.Level)}
}

// Mode says which changes are taken.
type Mode string

// The modes. ReadOnlyOverride, as the registry's mode, also holds for subjects that have their own.
const (
	ReadWrite        Mode = "READWRITE"
	ReadOnly         Mode = "READONLY"
	ReadOnlyOverride Mode = "READONLY_OVERRIDE"
	Import           Mode = "IMPORT"
)

func (m Mode) check() error {
	if modes := []Mode{ReadWrite, ReadOnly, ReadOnlyOverride, Import}; !slices.Contains(modes, m) {
		return InvalidMode.Errorf("the mode %.50q is not one of %v", m, modes)
	}
	return nil
}

// settings are by subject. Here and below, the empty subject is the whole registry.
type settings[T any] struct {
	bySubject *tree[*T]
	count     int
}

func (s *settings[T]) get(subject string) *T { return s.bySubject.get(place{name: subject}) }

func (s *settings[T]) set(subject string, value *T) {
	if s.get(subject) != nil {
		s.count--
	}
	if value != nil {
		s.count++
	}
	s.bySubject = s.bySubject.set(place{name: subject}, value, value != nil)
}

func (s *settings[T]) roomFor(subject string) error {
	if subject != "" && s.count >= maxSubjects && s.get(subject) == nil {
		return NotPermitted.Errorf("%d subjects have this setting, which is the limit; delete it from some", maxSubjects)
	}
	return nil
}

// Config returns what holds for a subject, and whether it has a config of its own.
func (v *View) Config(subject string) (config Config, own bool) {
	stored := v.configs.get(subject)
	return *stored.over(v.configs.get("")).over(&Config{Level: defaultLevel}), stored != nil
}

// Mode returns what holds for a subject, and whether it has a mode of its own.
func (v *View) Mode(subject string) (mode Mode, own bool) {
	stored, global := v.modes.get(subject), cmp.Or(v.modes.get(""), new(ReadWrite))
	if stored == nil || *global == ReadOnlyOverride {
		return *global, stored != nil
	}
	return *stored, true
}

func (v *View) writable(subject string) error {
	if mode, _ := v.Mode(subject); mode == ReadOnly || mode == ReadOnlyOverride {
		return NotPermitted.Errorf("the mode is %s; set it to READWRITE first", mode)
	}
	return nil
}

// SetConfig changes what is set in config, and keeps the rest.
func (c *Catalog) SetConfig(ctx context.Context, subject string, config Config) error {
	if err := config.check(); err != nil {
		return err
	}
	return c.write(ctx, func(v *View) ([]Record, error) {
		record := key{Type: configKey, Subject: subject}.record(config.over(v.configs.get(subject)))
		return []Record{record}, cmp.Or(v.writable(subject), v.configs.roomFor(subject))
	})
}

// DeleteConfig returns what held before.
func (c *Catalog) DeleteConfig(ctx context.Context, subject string) (old Config, err error) {
	err = c.write(ctx, func(v *View) ([]Record, error) {
		var own bool
		if old, own = v.Config(subject); !own {
			return nil, notSet(subject)
		}
		return v.tombstones(key{Type: configKey, Subject: subject}), v.writable(subject)
	})
	return old, err
}

// SetMode takes Import only where there is no live version, unless forced.
func (c *Catalog) SetMode(ctx context.Context, subject string, mode Mode, force bool) error {
	if err := mode.check(); err != nil {
		return err
	}
	return c.write(ctx, func(v *View) ([]Record, error) {
		if old, _ := v.Mode(subject); mode == Import && old != Import && !force && v.hasLive(subject) {
			return nil, NotPermitted.Errorf("there are schemas already, whose ids and versions an import could collide with; delete them, or pass force=true")
		}
		return []Record{key{Type: modeKey, Subject: subject}.record(modeValue{mode})}, v.modes.roomFor(subject)
	})
}

// DeleteMode returns what held before.
func (c *Catalog) DeleteMode(ctx context.Context, subject string) (old Mode, err error) {
	err = c.write(ctx, func(v *View) ([]Record, error) {
		var own bool
		if old, own = v.Mode(subject); !own {
			return nil, notSet(subject)
		}
		return v.tombstones(key{Type: modeKey, Subject: subject}), nil
	})
	return old, err
}

// notSet answers the deletion of a setting that is not there. The registry always has its defaults.
func notSet(subject string) error {
	if subject == "" {
		return nil
	}
	return SubjectNotFound.Errorf("Subject '%s' does not have this setting.", subject)
}

func (v *View) hasLive(subject string) bool {
	if subject == "" {
		for range v.Subjects("", Live) {
			return true
		}
	}
	return v.subjects.get(place{name: subject}).live > 0
}
