(function_item name: (_) @name return_type: (_)? @returns) @function
(function_signature_item name: (_) @name return_type: (_)? @returns) @function
(struct_item name: (_) @name) @class
(enum_item name: (_) @name) @class
(union_item name: (_) @name) @class
(trait_item name: (_) @name bounds: (_)? @bases) @class
(impl_item trait: (_)? @bases type: (_) @name) @extension
(type_item name: (_) @name) @type
(mod_item name: (_) @name body: (_)) @module
(macro_definition name: (_) @name) @macro
(const_item name: (_) @name) @variable
(static_item name: (_) @name) @variable
(use_declaration) @import
; uses
(call_expression function: [(identifier) @call (field_expression field: (_) @call) (scoped_identifier name: (_) @call)])
(generic_function function: [(identifier) @call (field_expression field: (_) @call) (scoped_identifier name: (_) @call)])
(macro_invocation macro: (identifier) @call)
(token_tree (identifier) @call . (token_tree . "("))
(parameter pattern: (identifier) @bound type: (_) @type)
(closure_parameters (identifier) @bound)
(field_declaration name: (_) @bound type: (_) @type)
(let_declaration pattern: (identifier) @bound type: (_)? @type value: (_)? @value)
