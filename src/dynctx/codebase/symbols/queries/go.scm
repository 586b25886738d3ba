(function_declaration name: (_) @name result: (_)? @returns) @function
(method_declaration receiver: (parameter_list (parameter_declaration type: (_) @owner)) name: (_) @name result: (_)? @returns) @function
(method_elem name: (_) @name) @function
(type_spec name: (_) @name) @class
(type_alias name: (_) @name) @type
(const_spec name: (identifier) @name) @variable
(var_spec name: (identifier) @name) @variable
(import_spec) @import
; uses
(call_expression function: [(identifier) @call (selector_expression field: (_) @call)])
(parameter_declaration name: (_) @bound type: (_) @type)
(field_declaration name: (_) @bound type: (_) @type)
(var_spec name: (identifier) @bound type: (_)? @type value: (_)? @value)
(short_var_declaration left: (expression_list . (identifier) @bound) right: (_) @value)
(short_var_declaration left: (expression_list (identifier) @bound))
(call_expression function: (index_expression operand: [(identifier) @call (selector_expression field: (_) @call)]))
(type_conversion_expression type: (generic_type type: [(type_identifier) @call (qualified_type name: (_) @call)]))
