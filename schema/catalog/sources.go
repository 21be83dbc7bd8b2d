package catalog

import (
	"cmp"

	"pandad/schema"
)

// A source is a schema with all that it refers to.
type source struct {
	*schema.Source
	// sum covers what it refers to as well.
	sum digest
}

// A resolver follows the references of one schema, each version once.
type resolver struct {
	view *View
	// reached has the zero source for a version whose own references are being followed.
	reached map[*Version]source
	bytes   int
}

// resolve takes the digest of d, which versions have at hand.
func (r *resolver) resolve(d *Definition, sum digest) (source, error) {
	if r.bytes += len(d.Text); r.bytes > maxSourceBytes {
		return source{}, TooLarge.Errorf("the schema and all that it refers to have more than %d MiB; refer to less", maxSourceBytes>>20)
	}
	resolved := source{&schema.Source{Format: cmp.Or(d.Format, schema.Avro), Text: d.Text}, sum}
	for _, reference := range d.References {
		target, err := r.follow(reference)
		if err != nil {
			return source{}, err
		}
		resolved.References = append(resolved.References, schema.Reference{Name: reference.Name, Source: target.Source})
		if resolved.sum = digestOf(string(resolved.sum), string(target.sum)); target.Format != resolved.Format {
			return source{}, InvalidSchema.Errorf("the reference %.100q is to a schema of type %s; it must be %s too", reference.Name, target.Format, resolved.Format)
		}
	}
	return resolved, nil
}

func (r *resolver) follow(reference Reference) (source, error) {
	version := r.view.versions.get(place{reference.Subject, int64(reference.Version), 0})
	target, reached := r.reached[version]
	switch {
	case version == nil:
		return source{}, missing(reference)
	case reached && target.Source == nil:
		return source{}, InvalidSchema.Errorf("the reference %.100q leads back to itself", reference.Name)
	case reached:
		return target, nil
	case len(r.reached) >= schema.MaxReferences:
		return source{}, TooLarge.Errorf("the schema refers to more than %d others, directly or not; refer to fewer", schema.MaxReferences)
	case r.reached == nil:
		r.reached = map[*Version]source{}
	}
	r.reached[version] = source{}
	target, err := r.resolve(&version.Definition, version.sum)
	r.reached[version] = target
	return target, err
}

func missing(r Reference) error {
	return InvalidSchema.Errorf("the reference %.100q is to version %d of '%s', which does not exist; register that first", r.Name, r.Version, r.Subject)
}
