
.
xPlaceholder*
shape:*
dtype0
0
restFloorModxx*
	grad_mode(*
T0

yIdentityrest*
T0"ª