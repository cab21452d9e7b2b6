
2
xPlaceholder*
shape
:*
dtype0
'
volumeMatrixDeterminantx*
T0

yIdentityvolume*
T0"ª