package protobuf

import (
	"fmt"

	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/walk"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"pandad/schema"
)

const (
	// maxTotalText bounds a schema together with all that it reaches.
	maxTotalText = 4 << 20
	// maxName bounds a full name, of which each name inside it holds a copy.
	maxName = 1024
	// maxFields and maxExtensionRanges are for one message. The linker's work grows with their squares.
	maxFields          = 4096
	maxExtensionRanges = 100
	// maxImportRoutes bounds the files in which the linker looks for a name. It follows each way through public imports,
	// and a few files can have exponentially many.
	maxImportRoutes = 2 * schema.MaxReferences
)

var (
	errTooLarge = fmt.Errorf("the schema has over %d bytes, as sent or as stored: move some messages to a reference", schema.MaxText)
	errLongName = fmt.Errorf("a name has over %d bytes with the names around it: shorten it", maxName)
	errTooDeep  = fmt.Errorf("the schema is nested over %d deep: flatten it", schema.MaxDepth)
)

// limitSource runs before anything recurses over the tree or builds full names.
func limitSource(tree *ast.FileNode) error {
	var depth, nameLength int
	enter := func(node ast.Node) error {
		levels, name := weigh(node)
		if depth += levels; depth > schema.MaxDepth {
			return errTooDeep
		}
		if nameLength += len(name); nameLength > maxName {
			return errLongName
		}
		return nil
	}
	leave := func(node ast.Node) error {
		levels, name := weigh(node)
		depth, nameLength = depth-levels, nameLength-len(name)
		return nil
	}
	return ast.Walk(tree, &ast.SimpleVisitor{}, ast.WithBefore(enter), ast.WithAfter(leave))
}

// weigh returns the nesting and the name that a node adds to those inside it.
func weigh(node ast.Node) (levels int, name string) {
	switch node := node.(type) {
	case *ast.MessageNode:
		return 1, node.Name.Val
	case *ast.GroupNode:
		return 1, node.Name.Val
	case *ast.EnumNode:
		return 0, node.Name.Val
	case *ast.ServiceNode:
		return 0, node.Name.Val
	case *ast.FieldNode:
		return 0, node.Name.Val
	case *ast.MapFieldNode:
		return 0, node.Name.Val
	case *ast.OneofNode:
		return 0, node.Name.Val
	case *ast.MessageLiteralNode:
		return 1, ""
	case *ast.OptionNode:
		return len(node.Name.Parts) - 1, ""
	}
	return 0, ""
}

// limitDescriptor runs before linking. Its depth is bounded by now.
func limitDescriptor(file *descriptorpb.FileDescriptorProto) error {
	if len(file.GetPackage()) > maxName {
		return errLongName
	}
	return walk.DescriptorProtos(file, func(name protoreflect.FullName, element proto.Message) error {
		if m, ok := element.(*descriptorpb.DescriptorProto); ok && (len(m.GetField()) > maxFields || len(m.GetExtensionRange()) > maxExtensionRanges) {
			return fmt.Errorf("message %.200s has over %d fields or %d extension ranges: split it", name, maxFields, maxExtensionRanges)
		}
		if len(name) > len(file.GetPackage())+maxName {
			return errLongName
		}
		return nil
	})
}
