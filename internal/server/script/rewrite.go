package script

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/yuin/gopher-lua/ast"
)

// A rewritten script calls these globals. It cannot name them itself.
const (
	hookConcat = "(concat)" // a .. b .. c
	hookSet    = "(set)"    // t[k] = v
	hookMade   = "(made)"   // around a new table or function
	hookKey    = "(key)"    // around k in {[k] = v}
	hookItems  = "(items)"  // around the last item of {a, b, f()}
)

// maxNesting bounds the recursion of the rewriter and the compiler.
const maxNesting = 1000

// A rewriter turns all that can allocate memory into calls of the hooks.
type rewriter struct{ depth int }

func (r *rewriter) enter() {
	r.depth++
	if r.depth > maxNesting {
		panic("chunk has too many syntax levels")
	}
}

func (r *rewriter) leave() { r.depth-- }

func (r *rewriter) block(statements []ast.Stmt) []ast.Stmt {
	r.enter()
	defer r.leave()
	var rewritten []ast.Stmt
	for _, s := range statements {
		rewritten = append(rewritten, r.statement(s)...)
	}
	return rewritten
}

func (r *rewriter) statement(statement ast.Stmt) []ast.Stmt {
	switch s := statement.(type) {
	case *ast.AssignStmt:
		r.all(s.Lhs)
		r.all(s.Rhs)
		statement = assignment(s)
	case *ast.FuncDefStmt:
		return r.statement(definitionAsAssignment(s))
	case *ast.LocalAssignStmt:
		// The parser gives a last line only to "local function f", which must keep its form in order to see itself.
		if s.LastLine() != 0 {
			f := s.Exprs[0].(*ast.FunctionExpr)
			f.Stmts = r.block(f.Stmts)
			return []ast.Stmt{s, callStatement(s, hookMade, name(s, s.Names[0]))}
		}
		r.all(s.Exprs)
	case *ast.FuncCallStmt:
		s.Expr = r.expression(s.Expr)
	case *ast.ReturnStmt:
		r.all(s.Exprs)
	case *ast.DoBlockStmt:
		s.Stmts = r.block(s.Stmts)
	case *ast.WhileStmt:
		s.Condition = r.expression(s.Condition)
		s.Stmts = r.block(s.Stmts)
	case *ast.RepeatStmt:
		s.Condition = r.expression(s.Condition)
		s.Stmts = r.block(s.Stmts)
	case *ast.IfStmt:
		s.Condition = r.expression(s.Condition)
		s.Then = r.block(s.Then)
		s.Else = r.block(s.Else)
	case *ast.NumberForStmt:
		s.Init = r.bound(s.Init)
		s.Limit = r.bound(s.Limit)
		s.Step = r.bound(s.Step)
		s.Stmts = r.block(s.Stmts)
	case *ast.GenericForStmt:
		r.all(s.Exprs)
		s.Stmts = r.block(s.Stmts)
	}
	return []ast.Stmt{statement}
}

// bound lets a loop's bound be a string such as ARGV[1], which Lua takes and gopher-lua does not.
func (r *rewriter) bound(e ast.Expr) ast.Expr {
	if e == nil {
		return nil
	}
	return at(e, &ast.ArithmeticOpExpr{Operator: "+", Lhs: r.expression(e), Rhs: number(e, 0)})
}

func definitionAsAssignment(s *ast.FuncDefStmt) *ast.AssignStmt {
	target := s.Name.Func
	if target == nil {
		target = at(s, &ast.AttrGetExpr{Object: s.Name.Receiver, Key: at(s, &ast.StringExpr{Value: s.Name.Method})})
		s.Func.ParList.Names = slices.Insert(s.Func.ParList.Names, 0, "self")
	}
	return at(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{s.Func}})
}

// assignment takes one whose expressions have been rewritten.
func assignment(s *ast.AssignStmt) ast.Stmt {
	if len(s.Lhs) == 1 && len(s.Rhs) == 1 {
		return assignOne(s, s.Lhs[0], s.Rhs[0])
	}
	// Everything is evaluated, into locals, before anything is assigned.
	var steps, stores []ast.Stmt
	var values []string
	for i, target := range s.Lhs {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			table := fmt.Sprintf("(table %d)", i)
			key := fmt.Sprintf("(key %d)", i)
			steps = append(steps, at(s, &ast.LocalAssignStmt{Names: []string{table, key}, Exprs: []ast.Expr{field.Object, field.Key}}))
			target = at(s, &ast.AttrGetExpr{Object: name(s, table), Key: name(s, key)})
		}
		values = append(values, fmt.Sprintf("(value %d)", i))
		stores = append(stores, assignOne(s, target, name(s, values[i])))
	}
	steps = append(steps, at(s, &ast.LocalAssignStmt{Names: values, Exprs: s.Rhs}))
	slices.Reverse(stores) // as Lua does
	return at(s, &ast.DoBlockStmt{Stmts: append(steps, stores...)})
}

func assignOne(place ast.PositionHolder, target, value ast.Expr) ast.Stmt {
	if field, ok := target.(*ast.AttrGetExpr); ok {
		return callStatement(place, hookSet, field.Object, field.Key, value)
	}
	return at(place, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{value}})
}

func (r *rewriter) all(expressions []ast.Expr) {
	for i, e := range expressions {
		expressions[i] = r.expression(e)
	}
}

func (r *rewriter) expression(expression ast.Expr) ast.Expr {
	r.enter()
	defer r.leave()
	switch e := expression.(type) {
	case *ast.StringConcatOpExpr:
		var operands []ast.Expr
		for link, ok := e, true; ok; link, ok = expression.(*ast.StringConcatOpExpr) {
			operands = append(operands, r.expression(link.Lhs))
			expression = link.Rhs
		}
		return call(e, hookConcat, append(operands, r.expression(expression))...)
	case *ast.TableExpr:
		return r.table(e)
	case *ast.FunctionExpr:
		e.Stmts = r.block(e.Stmts)
		return call(e, hookMade, e)
	case *ast.NumberExpr:
		// gopher-lua would read 010 as octal.
		if n, ok := parseNumber(e.Value); ok {
			e.Value = strconv.FormatFloat(n, 'e', -1, 64)
		}
	case *ast.FuncCallExpr:
		e.Func = r.expression(e.Func)
		e.Receiver = r.expression(e.Receiver)
		r.all(e.Args)
	case *ast.AttrGetExpr:
		e.Object = r.expression(e.Object)
		e.Key = r.expression(e.Key)
	case *ast.LogicalOpExpr:
		e.Lhs = r.expression(e.Lhs)
		e.Rhs = r.expression(e.Rhs)
	case *ast.RelationalOpExpr:
		e.Lhs = r.expression(e.Lhs)
		e.Rhs = r.expression(e.Rhs)
	case *ast.ArithmeticOpExpr:
		e.Lhs = r.expression(e.Lhs)
		e.Rhs = r.expression(e.Rhs)
	case *ast.UnaryMinusOpExpr:
		e.Expr = r.expression(e.Expr)
	case *ast.UnaryNotOpExpr:
		e.Expr = r.expression(e.Expr)
	case *ast.UnaryLenOpExpr:
		e.Expr = r.expression(e.Expr)
	}
	return expression
}

func (r *rewriter) table(e *ast.TableExpr) ast.Expr {
	bytes := tableBytes
	for i, field := range e.Fields {
		field.Value = r.expression(field.Value)
		if field.Key == nil {
			bytes += gapBytes
			if i == len(e.Fields)-1 {
				// The last item may give any number of values, so the hook takes and returns them all.
				field.Value = at(e, &ast.FuncCallExpr{Func: name(e, hookItems), Args: []ast.Expr{field.Value}})
			}
			continue
		}
		bytes += entryBytes
		field.Value = single(field.Value)
		if _, constant := field.Key.(*ast.StringExpr); !constant {
			field.Key = call(e, hookKey, r.expression(field.Key))
		}
	}
	return call(e, hookMade, e, number(e, bytes))
}

// single makes an expression give exactly one value, as parentheses do.
func single(expression ast.Expr) ast.Expr {
	switch e := expression.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = true
	case *ast.Comma3Expr:
		e.AdjustRet = true
	}
	return expression
}

// at gives node the lines of place, which messages name.
func at[Node ast.PositionHolder](place ast.PositionHolder, node Node) Node {
	node.SetLine(place.Line())
	node.SetLastLine(max(place.Line(), place.LastLine()))
	return node
}

func name(place ast.PositionHolder, text string) ast.Expr {
	return at(place, &ast.IdentExpr{Value: text})
}

func number(place ast.PositionHolder, n int) ast.Expr {
	return at(place, &ast.NumberExpr{Value: strconv.Itoa(n)})
}

func call(place ast.PositionHolder, hook string, args ...ast.Expr) ast.Expr {
	single(args[len(args)-1])
	return at(place, &ast.FuncCallExpr{Func: name(place, hook), Args: args, AdjustRet: true})
}

func callStatement(place ast.PositionHolder, hook string, args ...ast.Expr) ast.Stmt {
	return at(place, &ast.FuncCallStmt{Expr: call(place, hook, args...)})
}
