(function_declaration name: (_) @name result: (_)? @returns) @function
(method_declaration receiver: (parameter_list (parameter_declaration type: (_) @owner)) name: (_) @name result: (_)? @returns) @function
(method_elem name: (_) @name result: (_)? @returns) @function
(type_spec name: (_) @name) @class
(type_spec name: (_) @name type: [(slice_type) (map_type) (array_type)] @returns) @class
(type_spec name: (_) @name type: (struct_type (_ (field_declaration !name type: (_) @bases)))) @class
(type_spec name: (_) @name type: (interface_type (type_elem . (_) @bases .))) @class
(type_alias name: (_) @name type: (_) @returns) @type
(package_clause (_) @package)
(const_spec name: (identifier) @name) @variable
(var_spec name: (identifier) @name) @variable
(import_spec) @import
; uses
(call_expression function: [(identifier) @call (selector_expression field: (_) @call)])
(parameter_declaration name: (_) @bound type: (_) @type)
(field_declaration name: (_) @bound type: (_) @type)
(var_spec name: (identifier) @bound type: (_)? @type value: (_)? @value)
(const_spec name: (identifier) @bound type: (_) @type)
(short_var_declaration left: (_) @pattern right: (_) @value)
(range_clause left: (_ . (identifier) @bound) ":=" right: (_) @each)
(range_clause left: (_ (_) . (identifier) @bound) ":=" right: (_) @each @item)
(type_switch_statement alias: (_ (identifier) @bound) (type_case . type: (_) @type . ":") @within)
(type_switch_statement alias: (_ (identifier) @bound) value: (_) @value) @within
(keyed_element . (literal_element (identifier) @label))
(call_expression function: (index_expression operand: [(identifier) @call (selector_expression field: (_) @call)]))
(type_conversion_expression type: (generic_type type: [(type_identifier) @call (qualified_type name: (_) @call)]))
